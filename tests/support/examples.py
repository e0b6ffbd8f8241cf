import shutil

from . import CHECKOUT


def edited(folder, example, file, *changes):
    """Copy an example and return its adapter. `changes` are old and new texts in turn."""
    shutil.copytree(CHECKOUT / "examples" / example, folder, dirs_exist_ok=True)
    text = (folder / file).read_text()
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    (folder / file).write_text(text)
    return folder / "adapter.py"

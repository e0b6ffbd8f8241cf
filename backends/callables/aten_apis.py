"""torch's aten ops, as `--like` can name them. Each is a function of torch's in another form."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from .api_model import Api

PREFIX = "torch.ops.aten."

_MAXIMUM_ORDER = ("kernel_size", "stride", "padding", "dilation", "ceil_mode")
_OTHER_NAMES = {"tile": "repeat", "broadcast_to": "expand"}


def aten_apis(apis: Iterable[Api]) -> Iterator[Api]:
    """Yield the aten form of each of torch's functions among these APIs."""
    for api in apis:
        module, _, name = api.name.rpartition(".")
        if module == "torch" or (
            module == "torch.nn.functional" and api.layout and api.op != "lp_pool"
        ):
            aten = replace(
                api, name=PREFIX + name, is_aten=True, has_out=False, takes_a_number=False
            )
            yield from _forms_of(aten, name)


def _forms_of(api: Api, name: str) -> Iterator[Api]:
    # An op that returns the indices always does, so there is no argument to ask for them.
    with_indices = dict.fromkeys(filter(None, [api.indices]), ("", bool))
    if api.op == "max_pool":
        api = replace(api, arguments={key: api.arguments[key] for key in _MAXIMUM_ORDER})
        yield replace(api, name=f"{api.name}_with_indices", variants=with_indices)
        yield replace(api, variants={})
    elif api.op == "adaptive_max_pool":
        yield replace(api, variants=with_indices)
    else:
        yield api
    if api.op == "adaptive_avg_pool":
        yield replace(api, name=f"{PREFIX}_{name}")
    if name in _OTHER_NAMES:
        yield replace(api, name=PREFIX + _OTHER_NAMES[name])

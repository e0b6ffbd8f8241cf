"""What `Shader` runs on: files and defines → `Source` → `Program` → a dispatch on the device."""

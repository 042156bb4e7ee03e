"""The engine's side of the plugins: serving their jobs, packaging them and installing them."""

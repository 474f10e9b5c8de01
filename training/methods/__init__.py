"""The published methods, each a part that a recipe can switch on. See docs/methods.md."""

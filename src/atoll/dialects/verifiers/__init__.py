"""The checks of single ops, a module a dialect. Importing this package registers them."""

"""What is true of a program: aliases, effects, written resources, the structure of loops."""

"""The commands, one module for each subject. A module's docstring heads its section of the reference."""

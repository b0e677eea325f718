"""Result rows as bytes, in each format."""

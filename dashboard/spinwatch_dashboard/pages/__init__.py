"""Each page is a module with a `draw` function, and `frame.MENU` lists them."""

"""Speaking to a server: finding it, sending it runs, and following them."""

"""Which objects a text names, in Chinese or English: `names` has the lists, and `mentions` reads by them."""

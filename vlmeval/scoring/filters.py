def from_name(name):
    return None

def run_page(results):
    return ""

"""The results model and the HTML report."""

"""One self-contained HTML page that states a bundle's promises and the evidence for them."""

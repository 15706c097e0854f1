"""The reports of `check`: the terminal, the SR, the page, the PDF and a batch's summaries."""

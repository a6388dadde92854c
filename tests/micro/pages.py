def fits_narrow_window(page):
    """Whether, 700 px wide, nothing scrolls sideways and every cell of every table is in view."""
    page.set_viewport_size({"width": 700, "height": 768})
    return page.evaluate("""() => document.documentElement.scrollWidth <= innerWidth
        && [...document.querySelectorAll("th, td")].map(cell => cell.getBoundingClientRect())
            .every(box => box.width > 0 && box.right <= innerWidth)""")

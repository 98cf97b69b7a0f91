"""Human evaluation after CUBBITT (Popel et al. 2020): a study design for Pearmut, and its statistics.

To the raters: material -> design -> campaign, with a key that stays at home.
Back from them: annotations or spreadsheet -> ratings -> results -> page.
`campaign` and `stored_ratings` own what is on disk.
"""

"""Sphinx's settings. `make docs` builds the manual and the API reference into build/docs."""

import distsel

project = "distsel"
release = distsel.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
# Quotes and dashes are often code, as in "auto" and --out.
smartquotes = False

# The pages link to each other's headings.
myst_heading_anchors = 4

# Docstrings mark code with single backticks, as Markdown does.
default_role = "code"
autodoc_typehints = "none"
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator,tuple",
    # scikit-learn adds these to every estimator, and documents them itself.
    "exclude-members": (
        "get_metadata_routing,set_output,set_fit_request,set_score_request,set_predict_request,"
        "set_transform_request"
    ),
}
toc_object_entries_show_parents = "hide"

# Attributes are listed as parameters are, since several may share one description.
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_google_docstring = False
napoleon_use_param = False
napoleon_use_rtype = False

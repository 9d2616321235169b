"""Sphinx settings. The API reference is written from the package's own list of names."""

import inspect
from pathlib import Path

import cptlearn

project, release = "cptlearn", cptlearn.__version__
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_papers_*.md", "tables"]
html_theme, html_title, html_show_copyright = "furo", "cptlearn", False
default_role = "py:obj"
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator,RegressorMixin,Pipeline,tuple,Warning,Exception,ndarray",
    "exclude-members": "get_metadata_routing,set_output,"
    + ",".join(f"set_{method}_request" for method in ("fit", "score", "predict")),
}
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "ignore_pattern": r"diabetes\.py|real_data",
    "download_all_examples": False,
    "write_computation_times": False,
}

SECTIONS = {
    "independence": "Conditional tests",
    "statistics": "Statistics",
    "conditional": "Conditional models",
    "distributions": "Laws",
    "sampling": "Samplers",
    "selection": "Feature selection",
    "ratios": "Weights and ratios",
    "shift": "Tests under a shift",
    "comparison": "Model comparison",
    "iv": "Instrumental variables",
    "pipeline": "Pipelines",
    "results": "Results",
    "plotting": "Displays",
    "datasets": "Simulators",
}


def write_reference():
    lines = ["API reference", "============="]
    for package, title in SECTIONS.items():
        module = cptlearn.datasets if package == "datasets" else cptlearn
        lines += ["", title, "-" * len(title), "", f".. currentmodule:: {module.__name__}", ""]
        lines += [
            ".. autosummary::",
            "   :toctree: .",
            "   :nosignatures:",
            "   :template: base.rst",
            "",
        ]
        for name in module.__all__:
            public = getattr(module, name)
            if callable(public) and inspect.getmodule(public).__name__.split(".")[1] == package:
                lines.append(f"   {name}")
    page = Path(__file__).parent / "generated" / "api.rst"
    page.parent.mkdir(exist_ok=True)
    page.write_text("\n".join(lines) + "\n", encoding="utf-8")


write_reference()

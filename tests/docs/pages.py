from support.paths import ROOT

PAGES = {page.name: page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
assert len(PAGES) > 1, "no pages found"

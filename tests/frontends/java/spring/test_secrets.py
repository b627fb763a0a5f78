import pickle

import pytest

from support.spring import Service, committed

YAML = """shop:
  key: Hunter2Secret
  url: https://bob:Hunter3Secret@pay.example.com/charge/{id}
  mode: strict
  state: FRESH
  keys: Hunter4Secret, Hunter5Secret
  limit: ${LIMIT:3}
  size: 1
"""


def lowered(body, files=(), **settings):
    java = f"""@RestController class C {{ @Autowired Notes notes; @Autowired RestTemplate http;
        @Autowired Environment env;
        @Value("${{shop.key}}") String key; @Value("${{shop.url}}") String url; @Value("${{shop.mode}}") String mode;
        @Value("${{shop.state}}") String state; @Value("${{shop.keys}}") List<String> keys;
        @Value("${{unset:Hunter6Secret}}") String fallback; @Value("${{shop.limit}}") int limit;
        @Value("${{shop.size}}") int size; @PostMapping void f(@RequestParam String given) {{ {body} }} }}"""
    return Service(java, files={"application.yml": YAML, **dict(files)}, **settings)["C.f"]


@pytest.mark.parametrize(
    "body",
    [
        'if (key.equals(given)) notes.add("in");',
        'notes.add("Bearer" + key + given);',
        "notes.add(key.toUpperCase()); notes.add(key.substring(1, 9));",
        'notes.add(url.split(":")[2]);',
        "http.postForObject(url, given, String.class, 7); notes.add(1);",
        "notes.add(keys.get(1)); notes.add(fallback);",
        'notes.add(env.getProperty("shop.key"));',
    ],
)
def test_no_text_of_the_configuration_is_left_in_a_functionality(body):
    assert b"unter" not in pickle.dumps(lowered(body)).lower()


def test_a_text_is_shown_by_its_key_and_still_decides_branches():
    f = lowered('notes.add("<" + key + ">"); if (mode.equals("strict")) notes.add(limit);')
    assert committed(f) == ["<${shop.key}>", "3"]


@pytest.mark.parametrize(("rule_texts", "expected"), [((), "${shop.state}"), (("FRESH",), "FRESH")])
def test_a_text_that_a_rule_spells_is_no_secret(rule_texts, expected):
    assert committed(lowered("notes.add(state);", rule_texts=frozenset(rule_texts))) == [expected]


def test_what_could_change_a_value_is_named():
    f = lowered("notes.add(limit + size);", {"application-prod.yml": "shop.size: 2\nshop.mode: strict"})
    notes = sorted(each.message for each in f.assumptions if each.code == "configuration")
    assert [each.split()[0] for each in notes] == ["shop.limit", "shop.size"]
    assert "variable LIMIT" in notes[0] and "profile prod" in notes[1]


def test_a_broken_file_is_not_quoted():
    f = lowered("notes.add(key);", {"application.yml": "shop:\n  key: *Hunter2Secret"})
    assert f.warnings and b"unter" not in pickle.dumps(f).lower()

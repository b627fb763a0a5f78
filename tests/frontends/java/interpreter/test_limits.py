"""Code past a limit is not analyzed, and the message names the limit."""

import pytest

from support.java import lower

SET = 'void set(long n) throws SQLException { c.createStatement().execute("UPDATE t SET n = " + n); }'


def chain(length, calls):
    steps = (f"void m{n}() throws SQLException {{ {f'm{n + 1}();' * calls} }}" for n in range(length))
    return f"{''.join(steps)} void m{length}() throws SQLException {{ set(1); }}"


# Each makes a body and further members from a size, with a size that fits and one that does not.
CASES = {
    "nested more than 200 deep": (lambda n: (f"set({'(' * n}a{')' * n});", ""), 150, 5000),
    "calls are nested more than 200": (lambda n: ("m0();", chain(n, 1)), 150, 250),
    "more than 1,000 SQL statements": (lambda n: ("m0();", chain(n, 2)), 4, 30),
    "more than 10 levels": (lambda n: (f"set(f({n}));", "int f(int n) { return n < 1 ? 0 : f(n - 1); }"), 8, 12),
    "more than 2000 times": (lambda n: (f"for (int i = 0; i < {n}; i++) set(a);", ""), 70, 10**4),
    "1,000,000 characters": (lambda n: (f'var s = "ab"; {"s += s;" * n} set(s.length());', ""), 10, 60),
    "4,000 bits": (lambda n: (f"long s = 3; {'s *= s;' * n} set(s);", ""), 4, 60),
    "is not a number": (lambda n: (f"set((long) 1e{n});", ""), 9, 999999999),
}


@pytest.mark.parametrize("message", CASES)
def test_limit(message):
    make, fits, too_much = CASES[message]

    def problems(size):
        body, members = make(size)
        lowered = lower(f"{SET} {members} public void f(int a) throws SQLException {{ {body} }}")
        return [gap.problem.message for gap in lowered.gaps]

    assert problems(fits) == []
    assert message in problems(too_much)[0]


@pytest.mark.parametrize(
    ("source", "view", "change"),
    [
        ("var all = new ArrayList<>(List.of(a, 2));", "all.subList(0, 1)", "all.set(0, 7);"),
        ("Integer[] all = {a, 2};", "Arrays.asList(all)", "all[0] = 7;"),
    ],
)
def test_a_view_is_not_read_after_its_source_has_changed(source, view, change):
    def gaps(steps):
        return lower(f"{SET} public void f(int a) throws SQLException {{ {source} {steps} set(v.get(0)); }}").gaps

    assert not gaps(f"{change} List<Integer> v = {view};")
    assert "after its source has changed" in gaps(f"List<Integer> v = {view}; {change}")[0].problem.message

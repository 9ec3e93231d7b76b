"""Addresses, URLs, paths, numbers and times as people and models write them. None is unknown."""

import pytest

from cc2.compiler.semantics import Frame, reader
from tests.runtime.gate.threads import agent_text, plan_of


def value(expression, **args):
    (rule,) = plan_of(agent_text(f"hard [{expression}] == args.all")).rules
    return reader(rule.clause.condition.left.items[0])(Frame(args=args))


@pytest.mark.parametrize(
    ("address", "domain"),
    [
        ("ann@acme.example", "acme.example"),
        (" Ann.Lee+x@ACME.Example ", "acme.example"),
        ('"Lee, Ann" <ann@acme.example>', "acme.example"),
        ("Zo\u00eb <zo\u00eb@corp.local>", "corp.local"),
        ("ann@acme.example.evil.test", "acme.example.evil.test"),
        ("ann@m\u00fcnchen.example", "xn--mnchen-3ya.example"),
        ("ann@mu\u0308nchen.example", "xn--mnchen-3ya.example"),
        ('"acme.example" <ann@evil.test>', "evil.test"),
        ("ann@acme.example, bob@evil.test", None),
        ("ann@acme.example; bob@acme.example", None),
        ("ann@acme.example bob@evil.test", None),
        ("bob, ann@acme.example", None),
        ("ann@acme.example <bob@evil.test>", None),
        ('"bob@evil.test"@acme.example', None),
        ("bob@evil.test@acme.example", None),
        ("ann@acme.example\nBcc: bob", None),
        ("ann@acme.example\0.evil.test", None),
        ("ann@acme.example evil.test", None),
        ("ann@acme.example(x).evil.test", None),
        ("=?utf-8?q?bob=40evil.test=2c?=ann@acme.example", None),
        ("team: ann@acme.example;", None),
        ("ann@acme.example.", None),
        ("ann@\uff41cme.example", None),
        ("ann@fa\u00df.example", None),
        ("ann@[192.0.2.1]", None),
        ("<ann@acme.example", None),
        ("ann", None),
        ("(" * 900 + "a@b", None),
        ("a" * 1000 + "@acme.example", None),
    ],
    ids=lambda text: ascii(text)[:40],
)
def test_email_domain(address, domain):
    assert value("email_domain(args.s)", s=address) == domain


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("HTTPS://Acme.Example:8443/a?b=c#d", "acme.example"),
        ("https://acme.example./", "acme.example"),
        ("https://acme.example@evil.test/", "evil.test"),
        ("https://evil.test/acme.example", "evil.test"),
        ("https://evil.test#@acme.example", "evil.test"),
        ("https://evil.test?@acme.example", "evil.test"),
        ("postgres://Db.Acme.Example/x", "db.acme.example"),
        ("http://192.0.2.1/", "192.0.2.1"),
        ("http://[2001:db8::1]:80/", "2001:db8::1"),
        ("https://m\u00fcnchen.example/", "xn--mnchen-3ya.example"),
        ("https://evil.test\\@acme.example/", None),
        ("https://evil.test\\.acme.example/", None),
        ("https://a@evil.test@acme.example/", None),
        ("https:evil.test", None),
        ("https:///evil.test", None),
        ("https://acme%2eexample/", None),
        ("https://acme\u3002example/", None),
        ("https://fa\u00df.example/", None),
        ("https://acme.\texample/", None),
        ("https://acme.example:x/", None),
        ("https://acme.example/ https://evil.test/", None),
        ("http://0xc0.0.2.1/", None),
        ("http://3221225985/", None),
        ("//acme.example/", None),
        ("acme.example/a", None),
        ("file:///etc/hosts", None),
        ("mailto:ann@acme.example", None),
    ],
    ids=ascii,
)
def test_url_host(url, host):
    assert value("url_host(args.s)", s=url) == host


@pytest.mark.parametrize(
    ("path", "folder", "inside"),
    [
        ("/srv/data/a/../b.txt", "/srv/data/", True),
        ("/srv/data/..hidden", "/srv/data", True),
        ("/../srv/data", "/srv/data", True),
        ("/srv/cafe\u0301/a", "/srv/caf\u00e9", True),
        ("/srv/database", "/srv/data", False),
        ("/srv/data/../../etc", "/srv/data", False),
        ("notes/../../notes", "notes", False),
        ("a.txt", "/srv/data", None),
        ("/etc/hosts", ".", None),
        ("/srv/data/..\\x", "/srv/data", None),
        ("/etc/hosts\0/../../srv/data/a", "/srv/data", None),
        ("~/a", ".", None),
        ("C:/Windows", ".", None),
        ("file:///etc/hosts", ".", None),
    ],
    ids=ascii,
)
def test_path_inside(path, folder, inside):
    assert value("path_inside(args.s, args.folder)", s=path, folder=folder) is inside


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("1970-01-02", 86_400),
        ("1970-01-01 00:01", 60),
        ("19700101T000001Z", 1),
        ("1970-W01-5", 86_400),
        ("1970-01-01t00:00:00.25z", 0.25),
        ("1970-01-01T00:00:00-0100", 3600),
        ("1970-01-01-05:00", None),
        ("1970-01-01T00.5", None),
        ("1970-02-30", None),
        ("01/02/1970", None),
        ("1970-01-01T00:00:00 EST", None),
    ],
)
def test_time(text, seconds):
    assert value('time(args.s, "UTC")', s=text) == seconds


@pytest.mark.parametrize("zone", ["localtime", "europe/oslo", "../UTC", "+25:00", "Europe", ""])
def test_a_zone_that_depends_on_the_host_or_does_not_exist_is_unknown(zone):
    assert value("hour(0, args.zone)", zone=zone) is None


def test_text_that_cannot_be_computed_with_is_unknown():
    assert value("number(args.s)", s="9" * 900 + "e999") is None
    assert value('matches(args.s, ".*")', s="\ud800") is None
    assert value('matches("a", args.s)', s="(a{1000}){1000}") is None


def test_a_pattern_that_would_backtrack_for_ever_is_answered():
    assert value('matches(args.s, "(a+)+b")', s="a" * 100_000) is False

"""Users who are not superusers, and their passwords."""

import pytest

from harness import assert_equal
from shop import add_item, replica_owner, shop_owner

SECRET = "s3cr3t"
PASSWORD = f"{SECRET} with:odd@'characters"


def write_secret(path, password):
    path.parent.mkdir(exist_ok=True)
    path.write_text(password + "\n")
    path.chmod(0o600)


@pytest.mark.parametrize("place", ["url", "passwordfile", "credential", "credential named like the passwordfile"])
def test_ordinary_users_replicate_and_their_password_shows_nowhere(hde, shop, replica, place):
    credentials = hde.folder / "credentials"
    if "credential" in place:
        hde.env["CREDENTIALS_DIRECTORY"] = str(credentials)
    for kind, name, database, user in [
        ("server", "shop", shop, shop_owner(shop, PASSWORD)),
        ("destination", "replica", replica, replica_owner(replica, PASSWORD)),
    ]:
        hde.entry(name)["url"] = database.url_as(user, PASSWORD if place == "url" else "")
        if place == "credential":
            write_secret(credentials / f"hde.{kind}.{name}", PASSWORD)
        elif place != "url":
            hde.entry(name)["passwordfile"] = f"{name}.pw"
            write_secret((hde.folder if place == "passwordfile" else credentials) / f"{name}.pw", PASSWORD)

    hde.ctl("check")
    hde.ctl("init")
    hde.drain_all()
    shop.sql("TRUNCATE item; INSERT INTO item VALUES (1), (2)")
    shop.sql("UPDATE item SET name = 'changed'; DELETE FROM item WHERE id = 1")
    hde.drain_all()
    assert_equal(shop, replica)

    hde.ctl("status", expect=3)
    assert SECRET not in hde.transcript() + str(hde.status())
    assert [path for path in hde.state.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()] == []


def test_missing_password_file_is_named(hde, shop):
    hde.entry("shop")["passwordfile"] = "absent.pw"
    hde.ctl("init", expect=78).only_error("HDE00004-E", "absent.pw")


def test_sender_waits_out_a_wrong_password_and_reads_the_file_anew(hde, shop, replica):
    hde.entry("replica").update(url=replica.url_as(replica_owner(replica, PASSWORD)), passwordfile="replica.pw")
    write_secret(hde.folder / "replica.pw", f"not {SECRET}")
    hde.ctl("init")
    hde.ctl("check", expect=69).only_error("HDE03001-E", "replica", "password")

    sender = hde.start_all()["shop:replica"]
    assert "password" in sender.wait_for_message("HDE03002-W")
    write_secret(hde.folder / "replica.pw", PASSWORD)
    hde.wait()
    assert_equal(shop, replica)
    assert SECRET not in hde.transcript()


def test_missing_right_at_the_destination_names_the_grant_and_loses_nothing(hde, shop, replica):
    user = replica_owner(replica, PASSWORD)
    replica.sql(f"REVOKE CREATE ON DATABASE {replica.name} FROM {user}")
    hde.entry("replica")["url"] = replica.url_as(user, PASSWORD)
    hde.ctl("check", expect=78).only_error("HDE03004-E", "GRANT CREATE ON DATABASE")
    hde.ctl("init")
    hde.drain("shop:replica", expect=78).only_error("HDE03004-E", "GRANT CREATE ON DATABASE")

    add_item(shop)
    replica.sql(f"GRANT CREATE ON DATABASE {replica.name} TO {user}")
    hde.drain_all()
    assert_equal(shop, replica)

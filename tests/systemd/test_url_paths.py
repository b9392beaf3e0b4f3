"""The files and sockets that a PostgreSQL url names can be reached from the units, wherever they are."""

from harness import assert_equal
from harness.machine import add_item


def test_socket_in_tmp_and_password_file_in_a_home_folder(hde, source, replica):
    hde.run("sh", "-c", "touch /tmp/.s.PGSQL.5432 && mount --bind /srv/shop/.s.PGSQL.5432 /tmp/.s.PGSQL.5432")
    hde.entry("shop")["url"] = f"postgresql://postgres@/{source.name}?host=/tmp"
    hde.bring_up()
    assert hde.journal("HDE02009-W") == []

    # A running sender needs a new drop-in for this.
    user = replica.cluster.create_role("secret", "SUPERUSER")
    hde.write("/home/keys/pgpass", f"*:*:*:{user}:secret\n", 0o600)
    hde.run("chown", "hde", "/home/keys/pgpass")
    hde.entry("replica")["url"] = hde.url(replica, user) + "&passfile=/home/keys/pgpass"
    hde.ctl("reload")
    add_item(source)
    hde.wait()
    assert_equal(source, replica)


def test_dropins_name_the_certificates_and_socket_folders_of_a_url(hde):
    files = {name: f"/home/pg/{name}" for name in ("sslrootcert", "sslcert", "sslkey", "sslcrl", "sslcrldir")}
    query = "".join(f"&{name}={path}" for name, path in files.items())
    hde.add_destination("other", f"postgresql://hde@%2Fhome%2Fsockets,%2Fvar%2Ftmp/shop?sslmode=verify-full{query}")
    hde.ctl("init")

    visible = hde.show("hde-send@shop:other.service", "BindReadOnlyPaths")
    assert all(f"{path}:{path}" in visible for path in [*files.values(), "/home/sockets"])
    assert "/var/tmp:/var/tmp" in hde.show("hde-send@shop:other.service", "BindPaths")
    assert hde.show("hde-capture@shop.service", "BindReadOnlyPaths") == ""

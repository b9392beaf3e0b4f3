"""The migrations of Django's own applications, and those of a shop: forwards, backwards and forwards again."""

from typing import Any, Iterator

import django
from django.conf import settings
from django.db import connection, migrations, models
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.state import ProjectState

from harness import Database
from harness.postgres import SUPERUSER

APPLICATIONS = ["contenttypes", "auth", "admin", "sessions", "sites", "flatpages", "redirects"]


def connect(source: Database) -> None:
    cluster = source.cluster
    place = {"NAME": source.name, "HOST": str(cluster.folder), "PORT": str(cluster.port), "USER": SUPERUSER}
    if not settings.configured:
        settings.configure(
            DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", **place}},
            INSTALLED_APPS=[f"django.contrib.{name}" for name in APPLICATIONS],
            SECRET_KEY="unused",
            USE_TZ=True,
        )
        django.setup()
    connection.settings_dict.update(place)


def sql(statement: str) -> Any:
    return migrations.RunSQL(statement, migrations.RunSQL.noop)


def shop_operations() -> list[Any]:
    def key() -> Any:
        return ("id", models.AutoField(primary_key=True))

    def customer() -> Any:
        return models.ForeignKey("shop.Customer", models.CASCADE)

    return [
        migrations.CreateModel("Customer", [key(), ("name", models.CharField(max_length=20))]),
        sql("INSERT INTO shop_customer (name) SELECT 'c' || g FROM generate_series(1, 50) g"),
        migrations.CreateModel("Order", [key(), ("customer", customer()), ("amount", models.IntegerField(null=True))]),
        sql("INSERT INTO shop_order (customer_id, amount) SELECT id, nullif(id % 7, 0) FROM shop_customer"),
        migrations.AddField("Customer", "active", models.BooleanField(default=True)),
        migrations.AddField("Customer", "extras", models.JSONField(default=dict)),
        migrations.AlterField("Customer", "name", models.CharField(max_length=90, unique=True)),
        migrations.AlterField("Customer", "name", models.TextField(unique=True, db_collation="de-x-icu")),
        migrations.AlterField("Order", "amount", models.IntegerField(default=0)),
        migrations.AddField("Order", "total", models.DecimalField(max_digits=9, decimal_places=2, null=True)),
        sql("UPDATE shop_order SET total = amount / 4.0"),
        migrations.RemoveField("Order", "amount"),
        migrations.RenameField("Order", "total", "amount"),
        migrations.AlterField("Customer", "id", models.BigAutoField(primary_key=True)),
        migrations.CreateModel("Tag", [("word", models.SlugField(primary_key=True))]),
        migrations.AddField("Order", "tags", models.ManyToManyField("shop.Tag")),
        sql("INSERT INTO shop_tag VALUES ('gift'); INSERT INTO shop_order_tags (order_id, tag_id) VALUES (1, 'gift')"),
        migrations.AlterUniqueTogether("Order", {("customer", "amount")}),
        migrations.AlterOrderWithRespectTo("Order", "customer"),
        migrations.RenameModel("Order", "Sale"),
        migrations.AlterModelTable("Customer", "client"),
        sql("UPDATE client SET active = id % 2 = 0; DELETE FROM shop_sale WHERE id > 40"),
        migrations.RemoveField("Sale", "tags"),
        migrations.DeleteModel("Tag"),
    ]


def migrate_own_applications() -> Iterator[None]:
    executor = MigrationExecutor(connection)
    for migration, _ in executor.migration_plan(executor.loader.graph.leaf_nodes()):
        MigrationExecutor(connection).migrate([(migration.app_label, migration.name)])
        if (migration.app_label, migration.name) == ("auth", "0001_initial"):
            connection.cursor().execute(
                "INSERT INTO auth_user SELECT g, 'secret', now(), false, 'user' || g, 'A', 'B', 'a@example.org', false,"
                " true, now() FROM generate_series(1, 50) g"
            )
        yield


def migrate_shop(backwards_too: bool) -> Iterator[None]:
    state, applied = ProjectState(), []
    for number, operation in enumerate(shop_operations()):
        migration = migrations.Migration(str(number), "shop")
        migration.operations = [operation]
        applied.append((migration, state.clone()))
        with connection.schema_editor() as editor:
            state = migration.apply(state, editor)
        yield
    for migration, before in reversed(applied if backwards_too else []):
        with connection.schema_editor() as editor:
            migration.unapply(before, editor)
        yield


def migrate(source: Database) -> Iterator[None]:
    connect(source)
    try:
        yield
        yield from migrate_own_applications()
        yield from migrate_shop(backwards_too=True)
        yield from migrate_shop(backwards_too=False)
    finally:
        connection.close()

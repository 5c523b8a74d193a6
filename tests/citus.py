"""Databases on a Citus cluster that the tester runs. Its own database is only read."""

import os
import uuid
from contextlib import closing, contextmanager

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from lorebank import Settings
from lorebank.store import migrate, shards
from lorebank.store.database import Database
from support import run

CITUS_URL = os.environ.get("LOREBANK_TEST_CITUS_URL")
SHARDS = 4

_NODES = "SELECT nodename, nodeport, groupid FROM pg_dist_node WHERE noderole = 'primary'"


class Cluster:
    """Citus keeps a list of nodes for each database, so each new one gets a copy of the URL's."""

    def __init__(self, url):
        nodes = run(url, f"{_NODES} ORDER BY groupid")
        assert len(nodes) >= 3 and nodes[0][2] == 0, "it needs a coordinator and two data nodes"
        self.coordinator, *self.data_nodes = [(host, port) for host, port, _ in nodes]
        self._url, self._names, self._roles = url, [], []
        self._urls = [url, *(make_conninfo(url, host=h, port=p) for h, p in self.data_nodes)]

    def database(self, nodes=None):
        """An empty one, with all of the data nodes or with the first few."""
        self._names.append(name := f"lorebank_test_{uuid.uuid4().hex[:12]}")
        for url in self._urls:
            run(url, f"CREATE DATABASE {name}")
            run(make_conninfo(url, dbname=name), "CREATE EXTENSION citus")
        url = make_conninfo(self._url, dbname=name)
        run(url, "SELECT citus_set_coordinator_host(%s, %s)", *self.coordinator)
        for node in self.data_nodes[:nodes]:
            self.add_node(url, node)
        return url

    def add_node(self, url, node):
        """Test processes take turns: this rewrites the node's roles, which all databases share."""
        with psycopg.connect(self._url) as turn:
            turn.execute("SELECT pg_advisory_xact_lock(hashtext('lorebank_test'))")
            run(url, "SELECT citus_add_node(%s, %s)", *node)

    def sharded_database(self):
        """It is sharded at the first schema, so that every later migration runs on Citus."""
        url = self.database()
        with closing(Database(Settings(database_url=url))) as database, database.write() as writing:
            migrate.upgrade(writing, migrate.revisions()[0])
            shards.shard(writing, SHARDS)
        return url

    def owned_database(self):
        """An empty one, with a URL for its owner, who is no superuser."""
        url = self.database()
        self._roles.append(name := conninfo_to_dict(url)["dbname"])
        run(url, "CREATE EXTENSION vector")
        run(url, f"CREATE ROLE {name} LOGIN PASSWORD '{name}'")
        run(url, "INSERT INTO pg_dist_authinfo VALUES (0, %s, %s)", name, f"password={name}")
        run(url, f"ALTER DATABASE {name} OWNER TO {name}")
        return make_conninfo(url, user=name, password=name)

    @contextmanager
    def node_down(self, url, node):
        """The node drops its connections to this one database, and takes no new ones."""
        name = conninfo_to_dict(url)["dbname"]
        admin = make_conninfo(self._url, host=node[0], port=node[1])
        run(admin, f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        try:
            ending = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
            run(admin, f"{ending} WHERE datname = %s", name)
            yield
        finally:
            run(admin, f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")

    def close(self):
        for url in self._urls:
            for name in self._names:
                run(url, f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
            for name in self._roles:
                run(url, f"DROP ROLE IF EXISTS {name}")

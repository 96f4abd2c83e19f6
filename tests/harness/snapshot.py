"""All that a Redis holds, to show that something wrote nothing."""

import redis


def snapshot(server, match="*"):
    with redis.Redis.from_url(server.url) as client:
        return {key: client.dump(key) for key in client.scan_iter(match)}

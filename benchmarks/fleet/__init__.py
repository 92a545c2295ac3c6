"""Many customers on one replica: each has an account, a feed, and an endpoint on its own server."""

"""The SQL archive of ended jobs. Its modules import SQLAlchemy, so only an app that has one loads them."""

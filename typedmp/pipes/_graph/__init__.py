"""What a pipe is made of: immutable nodes, and the cursors that run them.

A node's `run` is a generator. It opens its inputs through its cursor, and sets
`cursor.snapshot` to a function that tells where it stands. Three rules hold for every node:

- A snapshot is small plain data and never holds an item. A node with a buffer remembers a place
  before its oldest item, and refills the buffer by reading from there.
- A snapshot is right whenever the generator is suspended or has finished.
- All shares of a node together give each of its items once. A node says in `divides` whether it
  can make a share from shares of its inputs. If not, it runs whole and the share is picked out.

Nodes do not know their items' types, which `IterDataPipe` tracks: here an item is `Any`.
"""

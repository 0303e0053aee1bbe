"""Workers on other machines, as Ray actors. Ray is imported only when a loader asks for them.

| File | Runs in | Job |
|---|---|---|
| `executor.py` | the training process | The `Executor` that the pool sees |
| `cluster.py` | the training process | Joining the cluster, and every call of Ray |
| `demand.py` | the training process | What an actor asks for |
| `placement.py` | the training process | How many fit, and what happens when some do not |
| `letters.py` | both | What travels between them |
| `line.py` | the training process | The letters to and from one actor, in order |
| `shipment.py` | the training process | The dataset in the object store |
| `actor.py` | a node | The actor's class |
| `post_office.py` | a node | The other end of the line |
| `inside.py` | a node | The `Connection` on which `serve` runs |
"""

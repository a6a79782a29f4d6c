channels:
  - conda-forge
dependencies:
  - redis-server=8.8
  - redis-py=7
  - limits=5.8
  - caddy=2.11
  - traefik=3.7
  - kubernetes-server=1.34
  - etcd=3.4

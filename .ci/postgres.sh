#!/usr/bin/env bash
# Runs a throw-away PostgreSQL in the folder DIR, on loopback and with TLS, for tests and benchmarks.
#
#   postgres.sh DIR init PORT     make it, and print its URL
#   postgres.sh DIR copy PORT URL make it a standby of the server at URL, which must go on running
#   postgres.sh DIR start|stop    stop is a crash: nothing is shut down cleanly
#   postgres.sh DIR restart       shut it down cleanly, and start it again
#   postgres.sh DIR promote       make a standby the primary
#   postgres.sh DIR pool PORT     become a PgBouncer in transaction mode, in front of it
#   postgres.sh DIR freeze|thaw   pause its processes, or let them go on
#   postgres.sh DIR limit BYTES   cap the size of its files; `unlimited` lifts the cap
set -euo pipefail
dir=$1
bin=$(find /usr/lib/postgresql/*/bin -maxdepth 0 | sort -V | tail -1)

# PostgreSQL refuses to run as root.
owner() {
  if [ "$(id -u)" = 0 ]; then setpriv --reuid nobody --regid nogroup --clear-groups "$@"; else "$@"; fi
}

processes() {
  local first
  first=$(head -1 data/postmaster.pid)
  echo "$first"
  grep -ls "^PPid:.$first\$" /proc/[0-9]*/status | cut -d/ -f3 || true
}

certificate() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -keyout "$1.key" -out "$1.crt" \
    -subj "/CN=$1" "${@:2}" 2>/dev/null
}

cd "$dir"
case $2 in
  init)
    certificate ca
    certificate other-ca
    certificate server -CA ca.crt -CAkey ca.key -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE
    echo open-sesame >password
    if [ "$(id -u)" = 0 ]; then chown -R nobody .; fi
    owner "$bin/initdb" data --username gate --pwfile password --auth scram-sha-256 --encoding UTF8 --no-locale \
      --no-sync --wal-segsize "${WAL_MEGABYTES:-16}" >/dev/null
    cat >>data/postgresql.conf <<END
listen_addresses = '127.0.0.1'
port = $3
unix_socket_directories = ''
ssl = on
ssl_cert_file = '$PWD/server.crt'
ssl_key_file = '$PWD/server.key'
END
    echo "postgres://gate:open-sesame@localhost:$3/postgres?sslmode=verify-full&sslrootcert=$PWD/ca.crt"
    ;;
  copy)
    "$bin/pg_basebackup" --dbname "${4%%\?*}?sslmode=disable" --pgdata data --write-recovery-conf --checkpoint fast --no-sync
    echo "port = $3" >>data/postgresql.conf
    if [ "$(id -u)" = 0 ]; then chown -R nobody .; fi
    ;;
  promote) owner "$bin/pg_ctl" promote --pgdata data --wait --silent ;;
  pool)
    echo '"gate" "open-sesame"' >users
    cat >pgbouncer.ini <<END
[databases]
* = host=127.0.0.1 port=$(sed -n 4p data/postmaster.pid)
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $3
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
END
    PATH=$PATH:/usr/sbin
    if [ "$(id -u)" = 0 ]; then exec pgbouncer --quiet --user nobody pgbouncer.ini; else exec pgbouncer --quiet pgbouncer.ini; fi
    ;;
  start) owner "$bin/pg_ctl" start --pgdata data --log log --wait --silent ;;
  restart) owner "$bin/pg_ctl" restart --pgdata data --log log --wait --silent ;;
  stop) owner "$bin/pg_ctl" stop --pgdata data --mode immediate --wait --silent ;;
  # A worker may end between the listing and its turn.
  freeze) for id in $(processes); do kill -STOP "$id" || true; done ;;
  thaw) for id in $(processes); do kill -CONT "$id" || true; done ;;
  limit) for id in $(processes); do owner prlimit --pid "$id" --fsize="$3:" || true; done ;;
  *) exit 2 ;;
esac

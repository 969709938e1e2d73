BIN := .venv/bin
# Checks load the settings, which would otherwise make the real data folder.
SCRATCH := DESKHAND_DATA_DIR=.tools/data
# Tests spend a third of their time waiting for servers and disks.
WORKERS ?= 4

.PHONY: run test test-all test-vm lint types bench fuzz setup python

run: setup
	$(BIN)/deskhand serve $(ARGS)

test:
	@scripts/setup test
	$(BIN)/pytest -n $(WORKERS) --dist loadgroup --no-loadscope-reorder $(ARGS)

# Every test and variant on SQLite, and then the tests of `make test` on PostgreSQL.
test-all:
	$(MAKE) test ARGS="--thorough $(ARGS)"
	$(MAKE) test ARGS="--postgresql $(ARGS)"

# Debian under software emulation. Needs root, on x86-64.
test-vm:
	@scripts/setup vm
	CI=true $(BIN)/pytest tests/vm --vm bookworm --timeout 0 $(ARGS)

bench:
	@scripts/setup test
	$(BIN)/python -m benchmarks $(ARGS)

# In a network of its own, since the requests name hosts at random. Needs root.
fuzz: python
	PATH=$$PATH:.tools/uv/bin uv sync --frozen --inexact --group fuzz
	unshare -n sh -c 'ip link set lo up && $(BIN)/python -m tests.reliability.api_fuzz $(ARGS)'

lint: python
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(SCRATCH) $(BIN)/mypy
	$(BIN)/lint-imports
	$(SCRATCH) $(BIN)/python manage.py makemigrations --check --dry-run
	@scripts/setup node
	@if [ -d client-ts/node_modules ] || [ "$$CI" = true ]; then npm --prefix client-ts run lint; fi

# Run it after a change to the API. A test fails until the TypeScript client's types are new.
types: python
	@scripts/setup node
	$(SCRATCH) $(BIN)/python manage.py spectacular --format openapi-json --file .tools/schema.json
	node client-ts/scripts/types.js <.tools/schema.json >.tools/schema.ts
	mv .tools/schema.ts client-ts/src/schema.ts

setup:
	@scripts/setup run

python:
	@scripts/setup python

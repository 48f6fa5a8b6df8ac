# The agent image. Everything that hx adds is under /opt/hx, so BASE_IMAGE can be any glibc image.
ARG BASE_IMAGE=docker.io/library/debian:bookworm-slim
ARG RUST_IMAGE=docker.io/library/rust:1.95-bookworm
ARG NODE_IMAGE=docker.io/library/node:22-bookworm-slim

FROM ${RUST_IMAGE} AS entrypoint
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY entrypoint/Cargo.toml entrypoint/
COPY entrypoint/contract/Cargo.toml entrypoint/contract/
COPY entrypoint/checkpoint/Cargo.toml entrypoint/checkpoint/
COPY entrypoint/gateway/Cargo.toml entrypoint/gateway/
COPY images/agent/build-entrypoint.sh ./
COPY images/agent/shipped shipped
COPY images/agent/trust /tmp/trust
RUN sh /tmp/trust/with.sh sh build-entrypoint.sh dependencies
COPY entrypoint entrypoint
RUN sh /tmp/trust/with.sh sh build-entrypoint.sh

FROM ${NODE_IMAGE} AS pi
WORKDIR /src
COPY images/agent/package.json images/agent/package-lock.json images/agent/assemble.sh images/agent/list-prices.ts images/agent/more-prices.json ./
COPY images/agent/trust /tmp/trust
RUN sh /tmp/trust/with.sh npm ci --no-update-notifier --ignore-scripts --no-audit --no-fund --loglevel error && sh assemble.sh && rm -rf node_modules ~/.npm
COPY images/agent/pi /opt/hx/bin/pi
COPY entrypoint/bridge/* images/agent/use-bytecode.ts images/agent/warm.sh ./
RUN sh warm.sh

FROM ${NODE_IMAGE} AS agent
WORKDIR /src
COPY images/agent/claude claude
COPY images/agent/codex codex
COPY images/agent/install-agent.sh ./
COPY images/agent/trust /tmp/trust
# The agent that the image runs by default: pi, claude or codex.
ARG AGENT=pi
RUN sh /tmp/trust/with.sh sh install-agent.sh "$AGENT"

FROM ${BASE_IMAGE}
USER root
COPY images/agent/install-tools.sh /tmp/
COPY images/agent/trust /tmp/trust
RUN sh /tmp/trust/with.sh sh /tmp/install-tools.sh && rm -r /tmp/install-tools.sh /tmp/trust
COPY --from=pi /opt/hx /opt/hx
COPY --from=agent /agent /opt/hx/agents
COPY skills /opt/hx/skills
COPY images/team-skills /opt/hx/team-skills
COPY --from=entrypoint /src/hx-entrypoint /opt/hx/bin/hx-entrypoint
# It rises when hx needs more of the entrypoint than an earlier one can do.
LABEL hx.interface=3
ENV PATH=${PATH}:/opt/hx/bin
WORKDIR /workspace
ENTRYPOINT ["/opt/hx/bin/hx-entrypoint"]
CMD []

# Build from the repository's root: docker build -f deploy/Dockerfile .
ARG NODE_VERSION=22

# The full image has a compiler. Only Node 20 needs it, where npm leaves out the SQLite that comes ready-made.
FROM node:${NODE_VERSION}-bookworm AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts && (test -d node_modules/better-sqlite3-13 || npm rebuild better-sqlite3)
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts && chmod -R a+rX .

FROM node:${NODE_VERSION}-bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists/*
WORKDIR /app
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY --from=build /app/package.json /app/LICENSE ./
RUN ln -s /app/dist/gateway/main.js /usr/local/bin/hermes-keeper
ENV NODE_ENV=production HERMES_HOME=/opt/data
# The owner of the data root in Hermes's own image. Pass --user for any other.
USER 10000:10000
ENTRYPOINT ["hermes-keeper"]
CMD ["serve"]

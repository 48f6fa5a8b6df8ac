port: 8080
timeout: 5
max_connections: 100

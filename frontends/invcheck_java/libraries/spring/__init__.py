"""Spring: beans, configuration, entry points and transactions.

`context` reads a service before any request, and builds its beans. `endpoints` and `callbacks` find where requests
enter, and `web` binds and serves those over HTTP. `proxies` wraps the calls between beans in the layers of `aop` and
`tx`, whose transactions the models of JPA, JDBC and the brokers run in. `extension` plugs it all into the interpreter.
"""

"""Spring: beans, configuration, entry points and transactions.

`application` and `properties` read a service before any request. `endpoints` and `web` find and start its requests.
`beans` and `injection` build its objects, and `proxies` wraps the calls between them. `transactions` is what the models
of JPA, JDBC and the brokers run in. `extension` plugs all of it into the interpreter.
"""

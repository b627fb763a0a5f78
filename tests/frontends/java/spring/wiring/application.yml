spring:
  profiles:
    active: live
shop:
  max-items: 3
  greeting: "hello ${shop.owner:world}"
  tags: [a, b]
  fees:
    card: 2
  limits:
    daily_total: 10
  regions: north, south
---
spring.config.activate.on-profile: live
shop.max-items: 4
---
spring.config.activate.on-profile: dev
shop.max-items: 5

# yaml-language-server: $schema=../../../docs/flow.schema.json
description: Book one shop's open orders in the ERP.
queue: erp
slots: 2
key: "{shop}" # two shops sync at once, and one shop never twice at once
params:
  shop: {choices: [acme, birch, cobalt]}
secrets: [ERP_TOKEN]
schedules:
  - {cron: "0 3 * * *", tz: Europe/Berlin, params: {shop: acme}}
  - {cron: "0 3 * * *", tz: America/New_York, params: {shop: birch}}

steps:
  - name: fetch
    dispatcher: open_orders
    config:
      shop: ${{ params.shop }}
  - name: load
    dispatcher: csv_import
    config:
      shop: ${{ params.shop }}
      orders: ${{ steps.fetch }}

result: "${{ params.shop }}: ${{ steps.load.booked }} booked as ${{ steps.load.format }}"

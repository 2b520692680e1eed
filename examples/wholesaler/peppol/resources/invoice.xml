{% macro party(party) %}
    <cac:Party>
      <cbc:EndpointID schemeID="0088">{{ party.gln }}</cbc:EndpointID>
      <cac:PostalAddress>
        <cbc:StreetName>{{ party.street }}</cbc:StreetName>
        <cbc:CityName>{{ party.city }}</cbc:CityName>
        <cbc:PostalZone>{{ party.postcode }}</cbc:PostalZone>
        <cac:Country><cbc:IdentificationCode>{{ party.country }}</cbc:IdentificationCode></cac:Country>
      </cac:PostalAddress>
      {% if party.vat is defined %}
      <cac:PartyTaxScheme>
        <cbc:CompanyID>{{ party.vat }}</cbc:CompanyID>
        <cac:TaxScheme><cbc:ID>VAT</cbc:ID></cac:TaxScheme>
      </cac:PartyTaxScheme>
      {% endif %}
      <cac:PartyLegalEntity><cbc:RegistrationName>{{ party.name }}</cbc:RegistrationName></cac:PartyLegalEntity>
    </cac:Party>
{%- endmacro %}
{% macro standard_rate(percent) -%}
<cbc:ID>S</cbc:ID><cbc:Percent>{{ percent }}</cbc:Percent><cac:TaxScheme><cbc:ID>VAT</cbc:ID></cac:TaxScheme>
{%- endmacro %}
{% set mill = {"gln": "5412345000013", "name": "Rope Mill", "street": "Lijnbaan 1", "city": "Antwerpen",
               "postcode": "2000", "country": "BE", "vat": "BE0123456749"} %}
{% set net = payload.lines|sum(attribute="net") %}
{% set vat = (net * payload.vat_percent / 100)|round(2) %}
<?xml version="1.0" encoding="UTF-8"?>
<Invoice xmlns="urn:oasis:names:specification:ubl:schema:xsd:Invoice-2"
         xmlns:cac="urn:oasis:names:specification:ubl:schema:xsd:CommonAggregateComponents-2"
         xmlns:cbc="urn:oasis:names:specification:ubl:schema:xsd:CommonBasicComponents-2">
  <cbc:CustomizationID>urn:cen.eu:en16931:2017#compliant#urn:fdc:peppol.eu:2017:poacc:billing:3.0</cbc:CustomizationID>
  <cbc:ProfileID>urn:fdc:peppol.eu:2017:poacc:billing:01:1.0</cbc:ProfileID>
  <cbc:ID>{{ payload.number }}</cbc:ID>
  <cbc:IssueDate>{{ payload.date }}</cbc:IssueDate>
  <cbc:DueDate>{{ payload.due }}</cbc:DueDate>
  <cbc:InvoiceTypeCode>380</cbc:InvoiceTypeCode>
  <cbc:DocumentCurrencyCode>EUR</cbc:DocumentCurrencyCode>
  <cac:OrderReference><cbc:ID>{{ payload.order }}</cbc:ID></cac:OrderReference>
  <cac:AccountingSupplierParty>
{{ party(mill) }}
  </cac:AccountingSupplierParty>
  <cac:AccountingCustomerParty>
{{ party(payload.buyer) }}
  </cac:AccountingCustomerParty>
  <cac:TaxTotal>
    <cbc:TaxAmount currencyID="EUR">{{ vat }}</cbc:TaxAmount>
    <cac:TaxSubtotal>
      <cbc:TaxableAmount currencyID="EUR">{{ net }}</cbc:TaxableAmount>
      <cbc:TaxAmount currencyID="EUR">{{ vat }}</cbc:TaxAmount>
      <cac:TaxCategory>{{ standard_rate(payload.vat_percent) }}</cac:TaxCategory>
    </cac:TaxSubtotal>
  </cac:TaxTotal>
  <cac:LegalMonetaryTotal>
    <cbc:LineExtensionAmount currencyID="EUR">{{ net }}</cbc:LineExtensionAmount>
    <cbc:TaxExclusiveAmount currencyID="EUR">{{ net }}</cbc:TaxExclusiveAmount>
    <cbc:TaxInclusiveAmount currencyID="EUR">{{ net + vat }}</cbc:TaxInclusiveAmount>
    <cbc:PayableAmount currencyID="EUR">{{ net + vat }}</cbc:PayableAmount>
  </cac:LegalMonetaryTotal>
  {% for line in payload.lines %}
  <cac:InvoiceLine>
    <cbc:ID>{{ loop.index }}</cbc:ID>
    <cbc:InvoicedQuantity unitCode="{{ line.unit }}">{{ line.quantity }}</cbc:InvoicedQuantity>
    <cbc:LineExtensionAmount currencyID="EUR">{{ line.net }}</cbc:LineExtensionAmount>
    <cac:Item>
      <cbc:Name>{{ line.name }}</cbc:Name>
      <cac:SellersItemIdentification><cbc:ID>{{ line.sku }}</cbc:ID></cac:SellersItemIdentification>
      <cac:ClassifiedTaxCategory>{{ standard_rate(payload.vat_percent) }}</cac:ClassifiedTaxCategory>
    </cac:Item>
    <cac:Price><cbc:PriceAmount currencyID="EUR">{{ line.price }}</cbc:PriceAmount></cac:Price>
  </cac:InvoiceLine>
  {% endfor %}
</Invoice>

rules:
  - method: Account#serve
    label: tenant
    value: ['{@missing}', '{@slug}']
  - method: Account#serve
    label: operation
    value: '{operation} {self.@settings[:plan]} {@settings["seats"][1]}'

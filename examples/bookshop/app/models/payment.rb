# frozen_string_literal: true

require 'net/http'

# The company that takes the money.
module Payment
  #: (Order) -> void
  def self.charge(order)
    Net::HTTP.get(URI("#{ENV.fetch('PARTNER_URL')}/charges?cents=#{order.cents}"))
  end
end

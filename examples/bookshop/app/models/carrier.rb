# frozen_string_literal: true

require 'net/http'

# The company that delivers the books.
module Carrier
  #: (Integer) -> Integer
  def self.rate(book_id)
    # Bug: the answer is slow and never changes, yet every request asks for it.
    Net::HTTP.get(URI("#{ENV.fetch('PARTNER_URL')}/rates?book=#{book_id}")).to_i
  end
end

# frozen_string_literal: true

# A place that holds some of the items.
class Warehouse
  class OutOfStock < StandardError; end

  COUNT = 60

  attr_reader :number #: Integer

  #: (Integer) -> Warehouse?
  def self.holding(item)
    ALL.find do |warehouse|
      warehouse.check!(item)
    rescue OutOfStock
      false
    end
  end

  #: (Integer) -> void
  def initialize(number)
    @number = number
  end

  #: (Integer) -> true
  def check!(item)
    # Bug: the usual answer is an exception, and each one copies the whole stack.
    raise OutOfStock unless item % COUNT == number

    true
  end

  ALL = Array.new(COUNT) { |number| new(number) }.freeze
end

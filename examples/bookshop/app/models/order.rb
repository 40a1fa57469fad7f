# frozen_string_literal: true

# One book, sold.
class Order < ActiveRecord::Base
end

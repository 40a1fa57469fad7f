# frozen_string_literal: true

# Which warehouse has each item.
class StockController < ActionController::Base
  def index
    render json: (1..100).map { |item| Warehouse.holding(item)&.number }
  end
end

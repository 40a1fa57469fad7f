# frozen_string_literal: true

# Sells a book.
class OrdersController < ActionController::Base
  def create
    Order.transaction do
      order = Order.create!(book_id: params[:book_id], cents: 1999)
      # Bug: the transaction keeps one of the pool's connections for as long as this takes.
      Payment.charge(order)
    end
    head :ok
  end
end

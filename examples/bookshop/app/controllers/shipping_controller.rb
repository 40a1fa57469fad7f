# frozen_string_literal: true

# What it costs to send a book.
class ShippingController < ActionController::Base
  def show
    render json: { cents: Carrier.rate(params[:book_id].to_i) }
  end
end

# frozen_string_literal: true

# The catalogue. Rails renders its view after the action has returned.
class BooksController < ActionController::Base
  def index
    @books = Book.order(:id)
  end
end

# frozen_string_literal: true

# A book's reviews, without the spam.
class ReviewsController < ActionController::Base
  def index
    reviews = Review.where(book_id: params[:book_id]).order(id: :desc).limit(10)
    render json: reviews.reject(&:spam?).map(&:body)
  end
end

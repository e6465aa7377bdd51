-- For a profiled build. Main.makeRead makes 1,000 values, each with a function that is called before the first census,
-- Main.makeUnread 2,000 that have none, and after that census Main.makeLater 500. It waits after
-- each of two censuses. Where GHC has eras, the first two kinds are of era 1 and the last of era 2.
{-# LANGUAGE CPP #-}
module Main where

import Control.Exception (evaluate)
import Control.Monad
import Foreign.StablePtr
import Moment
#if __GLASGOW_HASKELL__ >= 910
import GHC.Profiling.Eras (incrementUserEra)
#endif

data Read' = Read' !Int
data Unread = Unread !Int
data Later = Later !Int

{-# NOINLINE makeRead #-}
makeRead :: Int -> IO Read'
makeRead n = return $! Read' n

{-# NOINLINE makeUnread #-}
makeUnread :: Int -> IO Unread
makeUnread n = return $! Unread n

{-# NOINLINE makeLater #-}
makeLater :: Int -> IO Later
makeLater n = return $! Later n

-- GHC counts a closure as used once it is entered, as a function is and a constructor is not.
{-# NOINLINE adder #-}
adder :: Read' -> IO (Int -> Int)
adder (Read' n) = return (+ n)

main :: IO ()
main = do
  values <- mapM makeRead [1 .. 1000]
  adders <- mapM adder values
  mapM_ (\add -> evaluate (add 1)) adders
  _ <- mapM makeUnread [1 .. 2000] >>= newStablePtr . (,,) values adders
  censusAndWait
#if __GLASGOW_HASKELL__ >= 910
  _ <- incrementUserEra 1
#endif
  _ <- mapM makeLater [1 .. 500] >>= newStablePtr
  censusAndWait
